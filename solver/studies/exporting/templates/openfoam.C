{% set cell_sizes = columns|select("in", ["dx", "dy", "dz"])|list %}
// {{ mark }} An LES model for OpenFOAM's incompressible solvers. Build it with wmake, and then add
//
//     to system/controlDict:               libs ("lib{{ name }}.so");
//     to constant/turbulenceProperties:    LES { LESModel {{ name }}; delta cubeRootVol; }
{% if endings|length > 1 %}
//
// With "{{ name }}Coeffs { exact true; }" in LES, the exact network runs in place of its surrogate.
{% endif %}

#include "LESeddyViscosity.H"
#include "fvOptions.H"
#include "fvc.H"
#include "turbulentTransportModels.H"
#include "wallDist.H"

{% for ending in endings %}
#include "closure{{ ending }}.h"
{% endfor %}

namespace Foam
{
namespace LESModels
{

template<class Basic>
class eddyfold_{{ name }} : public LESeddyViscosity<Basic>
{
    const bool exact_;
{% if has_stress %}
    volSymmTensorField tau_;  // the whole subgrid stress is tau - 2 nut S
{% endif %}
{% if cell_sizes %}
    vectorField sizes_;  // of each cell's bounding box
{% endif %}

protected:

    void correctNut()
    {
        const fvMesh& mesh = this->mesh_;
        const tmp<volTensorField> gradient(fvc::grad(this->U_));
        const tensorField& gradU = gradient().primitiveField();
{% if "nu" in columns %}
        const tmp<volScalarField> viscosity(this->nu());
        const scalarField& nu = viscosity().primitiveField();
{% endif %}
{% if "delta" in columns %}
        const scalarField& delta = this->delta().primitiveField();
{% endif %}
{% if "wall_distance" in columns %}
        // Where no wall can be reached, OpenFOAM gives -GREAT.
        const scalarField& distance = wallDist::New(mesh).y().primitiveField();
{% endif %}
{% if cell_sizes %}
        if (mesh.changing() || sizes_.size() != mesh.nCells())
        {
            sizes_.resize(mesh.nCells());
            forAll(sizes_, cell)
            {
                sizes_[cell] = boundBox(mesh.points(), mesh.cellPoints(cell), false).span();
            }
        }
{% endif %}
        scalarField& nut = this->nut_.primitiveFieldRef();

        const label block = 512;
        List<{{ real }}> x({{ columns|length }}*block), y({{ outputs }}*block);
        label fallen = 0;
        for (label first = 0; first < mesh.nCells(); first += block)
        {
            const label count = min(block, mesh.nCells() - first);
            {{ real }}* row = x.data();
            for (label cell = first; cell < first + count; ++cell)
            {
                // grad(U) has the derivative as its first index: yx() is the derivative of u along y.
{% for column in columns %}
                *row++ = {% if column in ("nu", "delta") %}{{ column }}[cell]
                {%- elif column == "wall_distance" %}mag(distance[cell])
                {%- elif column in cell_sizes %}sizes_[cell].{{ column[1] }}()
                {%- elif column in ("u", "v", "w") %}this->U_[cell].{{ "xyz"["uvw".index(column)] }}()
                {%- elif column in ("x", "y", "z") %}mesh.C()[cell].{{ column }}()
                {%- else %}gradU[cell].{{ column[3] }}{{ "xyz"["uvw".index(column[1])] }}(){% endif %};  // {{ column }}
{% endfor %}
            }
            fallen += (exact_ ? {{ name }}_eddyfold{{ endings[-1] }}_count : {{ name }}_eddyfold_count)(count, x.cdata(), y.data());
            for (label i = 0; i < count; ++i)
            {
                const {{ real }}* result = y.cdata() + {{ outputs }}*i;
                nut[first + i] = result[0];
{% if has_stress %}
                tau_[first + i] = symmTensor(result[1], result[2], result[3], result[4], result[5], result[6]);
{% endif %}
            }
        }
        if (mesh.time().writeTime())
        {
            Info<< typeName << ": " << returnReduce(fallen, sumOp<label>())
                << " cells fell back to the exact network" << endl;
        }

{% if has_stress %}
        tau_.correctBoundaryConditions();  // it stays zero on walls
{% endif %}
        this->nut_.correctBoundaryConditions();
        fv::options::New(mesh).correct(this->nut_);
        Basic::correctNut();
    }

public:

    typedef typename Basic::alphaField alphaField;
    typedef typename Basic::rhoField rhoField;
    typedef typename Basic::transportModel transportModel;

    TypeName("{{ name }}");

    eddyfold_{{ name }}
    (
        const alphaField& alpha,
        const rhoField& rho,
        const volVectorField& U,
        const surfaceScalarField& alphaRhoPhi,
        const surfaceScalarField& phi,
        const transportModel& transport,
        const word& propertiesName = turbulenceModel::propertiesName,
        const word& type = typeName
    )
    :
        LESeddyViscosity<Basic>(type, alpha, rho, U, alphaRhoPhi, phi, transport, propertiesName),
        exact_(this->coeffDict_.template getOrDefault<bool>("exact", false)){{ "," if has_stress }}
{% if has_stress %}
        tau_
        (
            IOobject("tau", this->runTime_.timeName(), this->mesh_, IOobject::NO_READ, IOobject::AUTO_WRITE),
            this->mesh_,
            dimensionedSymmTensor(sqr(dimVelocity), Zero)
        )
{% endif %}
    {}

    // The closure has no subgrid energy. This is the one that nut = 0.094 delta sqrt(k) implies.
    tmp<volScalarField> k() const
    {
        return tmp<volScalarField>::New("k", sqr(this->nut_/(0.094*this->delta())));
    }
{% if has_stress %}

    tmp<volSymmTensorField> R() const
    {
        return tmp<volSymmTensorField>::New("R", tau_ - this->nut_*devTwoSymm(fvc::grad(this->U_)));
    }

    using LESeddyViscosity<Basic>::devRhoReff;
    using LESeddyViscosity<Basic>::divDevRhoReff;

    tmp<volSymmTensorField> devRhoReff(const volVectorField& U) const
    {
        return LESeddyViscosity<Basic>::devRhoReff(U) + dev(tau_);
    }

    tmp<fvVectorMatrix> divDevRhoReff(volVectorField& U) const
    {
        return LESeddyViscosity<Basic>::divDevRhoReff(U) + fvc::div(this->mesh_.Sf() & linearInterpolate(tau_));
    }

    // For solvers in which the density varies, such as interFoam.
    tmp<fvVectorMatrix> divDevRhoReff(const volScalarField& rho, volVectorField& U) const
    {
        return LESeddyViscosity<Basic>::divDevRhoReff(rho, U) + fvc::div(this->mesh_.Sf() & linearInterpolate(rho*tau_));
    }
{% endif %}

    void correct()
    {
        if (this->turbulence_)
        {
            LESeddyViscosity<Basic>::correct();
            correctNut();
        }
    }
};

}
}

makeLESModel(eddyfold_{{ name }});
